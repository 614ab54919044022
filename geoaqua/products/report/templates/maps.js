// Zooming, panning and the scale bar. Without scripts the maps still show.
for (const view of document.querySelectorAll(".view")) {
  const svg = view.querySelector("svg"), bar = view.querySelector(".scale");
  const box = svg.viewBox.baseVal, { width, height } = box;
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

  function show(zoom, x, y) {
    box.width = clamp(box.width / zoom, width / 64, width);
    box.height = box.width * height / width;
    box.x = clamp(x - box.width / 2, 0, width - box.width);
    box.y = clamp(y - box.height / 2, 0, height - box.height);
    const across = box.width * svg.dataset.metres, power = 10 ** Math.floor(Math.log10(across / 5));
    const metres = [5, 2, 1].find(digit => digit * power <= across / 5) * power;
    bar.style.width = `${100 * metres / across}%`;
    bar.textContent = metres < 1000 ? `${+metres.toPrecision(1)} m` : `${metres / 1000} km`;
    for (const label of view.querySelectorAll(".label")) {
      label.style.left = `${100 * (label.dataset.x - box.x) / box.width}%`;
      label.style.top = `${100 * (label.dataset.y - box.y) / box.height}%`;
    }
  }
  const move = (zoom, right = 0, down = 0) =>
    show(zoom, box.x + box.width * (0.5 + right), box.y + box.height * (0.5 + down));

  for (const button of view.querySelectorAll("button")) button.onclick = () => move(button.dataset.zoom);
  view.querySelector("input").onchange = event => view.classList.toggle("bare", !event.target.checked);
  svg.onpointermove = event => {
    if (event.buttons) move(1, -event.movementX / view.clientWidth, -event.movementY / view.clientHeight);
  };
  svg.ondblclick = event => {
    const frame = view.getBoundingClientRect();
    move(2, (event.x - frame.x) / frame.width - 0.5, (event.y - frame.y) / frame.height - 0.5);
  };
  view.querySelector(".tools").hidden = bar.hidden = false;
  move(1);
}
