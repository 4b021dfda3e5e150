"""Which devices are found and preferred, and what the rest of the process can do to them."""

import json
import locale
import os
import subprocess
import types
from pathlib import Path

import child_process
import pyopencl as cl
import pytest

import fusecl
from fusecl.runtime import device as devices
from fusecl.runtime import drivers, intel_wheel, probes

CALL = """
import numpy as np, fusecl
x = np.frombuffer(np.float32([np.nan, 1.25] * 9000).tobytes(), np.float32)
nans, lost, scaled = fusecl.compile(lambda x: (np.isnan(x).sum(), (x + 1e9) - 1e9, x * 1234.5))(x)
print("values", nans, lost[1], scaled[1])
"""
RIGHT = "values 9000 0.0 1543.125"


def test_pyopencl_for_opencl_1_2():
    removal = child_process.TESTS / "old_pyopencl" / "sitecustomize.py"
    assert RIGHT in child_process.run(f"import runpy; runpy.run_path({str(removal)!r})\n{CALL}")


def test_no_svm_reaches_child_processes(request):
    has_svm = child_process.run("import pyopencl; print(hasattr(pyopencl, 'SVM'))")
    assert has_svm.strip() == str(hasattr(cl, "SVM"))
    assert not (request.config.getoption("--no-svm") and hasattr(cl, "SVM"))


def test_intels_runtime_is_found_after_openvino_and_pyopencl_and_openvino_works_on():
    # OpenVINO reports usage when it is imported, unless its telemetry package is absent.
    before = "import sys; sys.modules['openvino_telemetry'] = None\nimport openvino as ov, pyopencl\n"
    after = """
a = ov.opset13.parameter([300, 300], np.float32)
model = ov.Core().compile_model(ov.Model([ov.opset13.relu(a)], [a]), "CPU")
print(fusecl.default_device().driver, model(np.ones((300, 300), np.float32))[0].sum())
"""
    output = child_process.run(
        f"{before}pyopencl.get_platforms()\n{CALL}{after}", FUSECL_DEVICE="Intel(R) OpenCL"
    )
    assert RIGHT in output and "Intel(R) OpenCL" in output and " 90000.0" in output


def test_flags_for_other_programs_reach_no_kernel_and_stay_set(tmp_path):
    flags = dict.fromkeys(["PYOPENCL_BUILD_OPTIONS", "POCL_EXTRA_BUILD_FLAGS"], "-cl-fast-relaxed-math")
    flags |= {"CL_CONFIG_USE_FAST_RELAXED_MATH": "True", "PYOPENCL_CTX": "nothing", "PYOPENCL_NO_CACHE": "1"}
    source = f"{CALL}import os; print([os.environ[name] for name in {list(flags)}])"
    output = child_process.run(source, **flags, FUSECL_CACHE_DIR=tmp_path, POCL_CACHE_DIR=tmp_path / "pocl")
    assert output.splitlines() == [RIGHT, str(list(flags.values()))]


def test_a_locale_with_a_decimal_comma(tmp_path):
    definition = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
    (tmp_path / "comma.txt").write_text(definition)
    # It complains of the categories that are left out, and writes the locale all the same.
    subprocess.run(["localedef", "-c", "-i", tmp_path / "comma.txt", tmp_path / "comma"], capture_output=True)
    source = f"import locale; locale.setlocale({locale.LC_NUMERIC}, 'comma'); print(locale.str(0.5))\n{CALL}"
    output = child_process.run(
        source, LOCPATH=tmp_path, FUSECL_CACHE_DIR=tmp_path, POCL_CACHE_DIR=tmp_path / "pocl"
    )
    assert output.splitlines() == ["0,5", RIGHT]


class Fake(types.SimpleNamespace):
    __hash__ = object.__hash__


def fake(name, platform, kind="GPU", version="OpenCL 3.0", **others):
    facts = {
        "available": True,
        "compiler_available": True,
        "host_unified_memory": False,
        "driver_version": "1",
    }
    facts |= {"max_compute_units": 999, "max_clock_frequency": 999, "type": getattr(cl.device_type, kind)}
    return Fake(name=name, platform=Fake(name=platform), version=version, **facts | others)


CLOVER = fake("AMD Radeon RX 580", "Clover", version="OpenCL 1.1 Mesa 22.3.6")
IMITATIONS = [
    fake("Intel(R) FPGA Emulation Device", "Intel(R) FPGA Emulation Platform for OpenCL(TM)", "ACCELERATOR"),
    fake("llvmpipe (LLVM 15.0.6, 256 bits)", "rusticl"),
    fake("llvmpipe (LLVM 15.0.6, 256 bits)", "rusticl", "CPU"),
]


@pytest.fixture
def install(monkeypatch):
    def install(*found):
        monkeypatch.setattr(drivers, "_listed_platforms", lambda: [Fake(get_devices=lambda: list(found))])

    monkeypatch.delenv("FUSECL_DEVICE", raising=False)
    monkeypatch.setattr(intel_wheel, "library", lambda: None)
    monkeypatch.setattr(devices, "_devices", [])
    monkeypatch.setattr(devices, "_obstacles", [])
    return install


@pytest.mark.parametrize("kind", ["CPU", "GPU"])
def test_the_default_is_never_an_imitation_beside_a_true_device(install, kind):
    modest = fake("modest", drivers.POCL, kind, max_compute_units=1, host_unified_memory=True)
    install(CLOVER, *IMITATIONS, modest)
    assert fusecl.default_device().name == "modest" and len(fusecl.devices()) == 1 + len(IMITATIONS)


def test_an_old_device_is_refused_by_name(install):
    install(CLOVER, *IMITATIONS[:1])
    for choice in ("clover", "gpu"):
        with pytest.raises(
            fusecl.DeviceError, match=r"RX 580 \(Clover\) has OpenCL 1.1, and fusecl needs 1.2"
        ):
            devices.choose_device(choice)


def test_the_cpu_extra_is_advised_only_where_it_is_absent(install, monkeypatch, tmp_path):
    install()
    with pytest.raises(fusecl.DeviceError, match=r"fusecl\[cpu\]"):
        fusecl.default_device()
    monkeypatch.setattr(intel_wheel, "library", lambda: str(tmp_path / "libintelocl.so"))
    with pytest.raises(fusecl.DeviceError, match=r"installed, but did not start: .*No such file") as caught:
        fusecl.default_device()
    assert "fusecl[cpu]" not in str(caught.value)


@pytest.fixture
def intel(monkeypatch, tmp_path):
    """Intel's CPU device, and the probes that it is given."""
    device, asked, ask = devices.choose_device("Intel(R) OpenCL")._device, [], probes._ask_a_child
    monkeypatch.setenv("FUSECL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(probes, "_ask_a_child", lambda *arguments: asked.append(arguments) or ask(*arguments))
    return device, asked


@pytest.mark.wide
def test_a_newer_runtime_is_probed_once_and_keeps_its_features(intel, monkeypatch):
    device, asked = intel
    monkeypatch.setattr(probes, "KNOWN_TO_WORK", device.driver_version)
    known = drivers.target_of(device)
    assert not asked and "cache_hints" in known.features
    monkeypatch.setattr(probes, "KNOWN_TO_WORK", "1999.")
    assert drivers.target_of(device) == drivers.target_of(device) == known
    stored = [json.loads(path.read_text()) for path in probes.folder().iterdir()]
    assert stored == [{"format": 1, "works": True}] * len(asked) and asked


def test_a_runtime_that_compiles_for_another_processor_gets_no_intrinsics(intel, monkeypatch):
    monkeypatch.setenv("CL_CONFIG_CPU_TARGET_ARCH", "corei7")
    target = drivers.target_of(intel[0])
    assert not target.has_byte_dot and not target.has_pair_sums


def test_a_probe_that_kills_the_driver_costs_only_its_feature(intel, monkeypatch):
    device, asked = intel
    monkeypatch.setattr(probes, "KNOWN_TO_WORK", "1999.")
    wrong = probes._PROBES["vnni_intrinsic"].replace("vpdpbusd.512", "vpdpbusd.128")
    monkeypatch.setitem(probes._PROBES, "vnni_intrinsic", wrong)
    assert not probes.works(device, "vnni_intrinsic") and not probes.works(device, "vnni_intrinsic")
    assert len(asked) == 1


@pytest.mark.parametrize(
    "stored", ["", "[]", '{"format": 2, "works": true}', '{"format": 1, "works": "yes"}']
)
def test_other_files_are_not_believed_and_a_child_that_cannot_start_is_not_recorded(
    intel, monkeypatch, stored
):
    device, asked = intel
    monkeypatch.setattr(probes, "KNOWN_TO_WORK", "1999.")
    monkeypatch.setattr(probes.sys, "executable", os.devnull)
    key = probes.disk_cache.key_of(probes.identity(device), probes._PROBES["cache_hints"])
    probes.folder().mkdir()
    (path := Path(probes.folder(), f"{key}.json")).write_text(stored)
    assert not probes.works(device, "cache_hints") and len(asked) == 1 and path.read_text() == stored
