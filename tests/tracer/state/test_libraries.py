"""Which code is a library's, and which the user's."""

from pathlib import Path

import child_process
import scipy


def test_scipy_is_recognised_outside_site_packages_and_beside_the_users_code(tmp_path):
    """As after `pip install --target`."""
    for part in Path(scipy.__file__).parents[1].glob("scipy*"):
        (tmp_path / part.name).symlink_to(part)
    (tmp_path / "counter.py").write_text("class Counter:\n    total = 0.0\n")
    (tmp_path / "program.py").write_text(
        "from scipy import ndimage\n"
        "def smoothed(counter, x):\n"
        "    counter.total += x.sum()\n"
        "    return ndimage.gaussian_filter(x, 1.0)\n"
    )
    child_process.run(
        f"""
        import sys
        sys.path.insert(0, {str(tmp_path)!r})
        import fusecl, numpy as np, scipy
        from counter import Counter
        from program import smoothed

        assert "site-packages" not in scipy.__file__
        x, counter, compiled = np.arange(9.0), Counter(), fusecl.compile(smoothed)
        for _ in range(2):
            np.testing.assert_allclose(compiled(counter, x), smoothed(Counter(), x))
        assert counter.total == 72
        """
    )
