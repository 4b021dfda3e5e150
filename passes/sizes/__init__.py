"""From a graph whose shapes hold run-time sizes to one with fixed bounds, of which kernels do only a part."""
