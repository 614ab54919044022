"""Tables and layers made from finished maps: zones, sites and change."""
