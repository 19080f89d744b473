"""Remove unused files from a package: tests, tools, most codecs and most of Qt."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from installer import binaries
from installer.target import PYTHON_VERSION, Target

_UNUSED_PYTHON_PATTERNS = """
    include share man ssl etc libs Tools Scripts Library *.pdb lib/*.a lib/pkgconfig lib/python3.1
    compiler_compat lib/cmake lib/ossl-modules lib/engines-*
    DLLs/instrumented DLLs/_test* DLLs/_tkinter* DLLs/*_test.pyd
"""
_UNUSED_STDLIB_PATTERNS = """
    test idlelib tkinter turtledemo turtle.py curses config-* lib-dynload/_test*
    lib-dynload/_tkinter* lib-dynload/_curses* lib-dynload/readline*
"""
_UNUSED_WHEEL_PATTERNS = """
    bin share .lock *.dist-info/direct_url.json **/tests **/*.lib **/*.a **/*.c **/*.cpp **/*.h
    **/*.pyx **/*.pxd onnxruntime/transformers onnxruntime/quantization onnxruntime/tools
    pydicom/data/test_files pydicom/data/charset_files pynetdicom/apps pynetdicom/benchmarks
    pyqtgraph/examples matplotlib/mpl-data/sample_data skimage/data/*.png skimage/data/*.jpg
    skimage/data/*.np? skimage/data/*.tif skimage/data/*.xml shiboken6/include shiboken6/lib
    PySide6/*.exe PySide6/*.pyi PySide6/vc*140*.dll PySide6/msvcp140*.dll shiboken6/vc*140*.dll
    shiboken6/msvcp140*.dll
"""
"""Qt's copies of the C++ runtime are removed: Windows loads one, which must be the newest."""

CODECS = {"_shared", "_shared_cython", "_imcd", "_jpeg", "_jpeg2k", "_jpegls", "_htj2k"}
"""The imagecodecs modules that DICOM transfer syntaxes require. The self-test decodes each."""
QT_MODULES = {"QtCore", "QtGui", "QtWidgets", "QtSvg", "QtOpenGL", "QtOpenGLWidgets", "QtTest"}
"""The Qt modules that `lymphplanner.ui` or pyqtgraph imports."""
_QT_PLUGINS = {
    *("qwindows", "qxcb", "qoffscreen", "qjpeg", "qsvg", "qsvgicon"),
    *("composeplatforminputcontextplugin", "ibusplatforminputcontextplugin"),
}


def prune_package(target: Target, directory: Path) -> None:
    python, site_packages = directory / "python", directory / target.site_packages
    for root, patterns in (
        (python, _UNUSED_PYTHON_PATTERNS),
        (directory / target.stdlib, _UNUSED_STDLIB_PATTERNS),
        (site_packages, _UNUSED_WHEEL_PATTERNS),
    ):
        for pattern in patterns.split():
            _remove_paths(root.glob(pattern))
    _remove_paths(python.rglob("__pycache__"))
    interpreters = "python3", f"python{PYTHON_VERSION}"
    _remove_paths(path for path in python.glob("bin/*") if path.name not in interpreters)
    codecs = filter(binaries.is_binary, site_packages.glob("imagecodecs/_*"))
    _remove_paths(path for path in codecs if _get_stem(path) not in CODECS)
    _prune_qt(site_packages / "PySide6", site_packages / target.qt_directory)
    libraries = [
        *python.glob("lib/*.so*"),
        *python.glob("*140*.dll"),
        *python.glob("DLLs/*.dll"),
        *site_packages.glob("imagecodecs.libs/*"),
        *site_packages.glob("onnxruntime/capi/*onnxruntime.*"),
        *site_packages.glob("PySide6/*.dll"),
        *site_packages.glob("PySide6/lib*.so*"),
        *site_packages.glob("PySide6/Qt/lib/*"),
    ]
    _remove_paths(binaries.find_unused_libraries(python, libraries))


def _prune_qt(bindings: Path, qt: Path) -> None:
    """Keep only `QT_MODULES`, `_QT_PLUGINS` and the shared libraries, which are pruned later."""
    for entry in list(bindings.iterdir()):
        if binaries.is_binary(entry):
            keep = _get_stem(entry) in QT_MODULES or not entry.name.startswith("Qt")
            keep |= entry.suffix == ".dll"
        else:
            keep = entry.suffix == ".py" or entry.name in ("Qt", "plugins", "support")
        if not keep:
            _remove_paths([entry])
    if qt != bindings:
        _remove_paths(entry for entry in qt.iterdir() if entry.name not in ("lib", "plugins"))
    plugins = qt.glob("plugins/*/*")
    _remove_paths(
        path for path in plugins if _get_stem(path).removeprefix("lib") not in _QT_PLUGINS
    )
    _remove_paths(kind for kind in qt.glob("plugins/*") if not any(kind.iterdir()))


def _get_stem(path: Path) -> str:
    return path.name.partition(".")[0]


def _remove_paths(paths: Iterable[Path]) -> None:
    for path in list(paths):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
