import re
import socket
import threading
import time
from contextlib import suppress
from fractions import Fraction
from types import SimpleNamespace

import av
import pandas as pd
import pytest

import geoaqua
from tests.footage import counting_frames

_SESSION = "v=0\r\ns=test\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"


@pytest.fixture
def camera():
    """An RTSP camera on this machine. It sends 80 frames, and then waits for `hang_up`."""
    listener = socket.create_server(("127.0.0.1", 0))
    sent, hang_up = threading.Event(), threading.Event()

    def serve():
        with suppress(OSError, av.FFmpegError), listener.accept()[0] as client:
            while not (request := client.recv(4096).decode()).startswith("PLAY"):
                reply(client, request)
            reply(client, request)
            play(client)
            sent.set()
            hang_up.wait(20)

    def reply(client, request):
        body = _SESSION * request.startswith("DESCRIBE")
        headers = [
            "RTSP/1.0 200 OK",
            re.search(r"CSeq: \d+", request)[0],
            "Session: 1",
            "Transport: RTP/AVP/TCP;unicast;interleaved=0-1",
            f"Content-Length: {len(body)}",
        ]
        client.sendall("\r\n".join([*headers, "", body]).encode())

    def play(client):
        def write(packet):
            is_control = 200 <= packet[1] <= 204
            client.sendall(b"$" + bytes([is_control]) + len(packet).to_bytes(2, "big") + packet)

        sink = SimpleNamespace(write=write)
        with av.open(sink, "w", "rtp", container_options={"packetsize": "1400"}) as container:
            stream = container.add_stream(
                "libx264", 25, {"tune": "zerolatency"}, width=64, height=48
            )
            for number, pixels in enumerate(counting_frames(80)):
                frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
                frame.pts, frame.time_base = number, Fraction(1, 25)
                container.mux(stream.encode(frame))
                time.sleep(0.003)

    threading.Thread(target=serve, daemon=True).start()
    with listener:
        address = f"rtsp://user:secret@127.0.0.1:{listener.getsockname()[1]}/bow"
        yield SimpleNamespace(address=address, sent=sent, hang_up=hang_up)
        hang_up.set()


def test_a_slow_model_drops_frames_and_rows_appear_as_they_come(camera, tmp_path):
    def slow(windows):
        camera.sent.wait(20)
        camera.hang_up.set()
        time.sleep(0.3)
        return 20 * (windows - 0.6)

    model = geoaqua.Model.from_function(
        slow, name="m", bands=["red"], classes=["sea", "bar"], window=64
    )
    so_far = []
    written = geoaqua.process_frames(
        camera.address,
        tmp_path,
        model,
        geoaqua.Camera(focal_px=60, height=6, tilt=0),
        progress=lambda *_: so_far.append(len(pd.read_csv(next(tmp_path.glob("*.live.csv"))))),
    )
    rows = pd.read_csv(written.files[0])
    assert len(rows) < 10 and rows["frame"].iloc[-1] >= 78
    assert so_far == list(range(1, len(rows) + 1))
    assert rows["bar_area_m2"].tolist() == pytest.approx([0.96] * len(rows))
    assert pd.to_datetime(rows["time"]).is_monotonic_increasing
    assert sorted(tmp_path.iterdir()) == sorted(written.files)
    assert "secret" not in written.files[-1].read_text() + written.files[-1].name


def test_ctrl_c_ends_a_stream_and_keeps_its_results(camera, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    assert geoaqua.process_frames(camera.address, tmp_path, None, progress=interrupt).frames == {
        "ok": 1
    }


def test_an_absent_device(tmp_path):
    with pytest.raises(geoaqua.InputError, match="cannot be opened"):
        geoaqua.process_frames(f"device:{tmp_path / 'none'}", tmp_path)
