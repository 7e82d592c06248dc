"""Packaging. `mim` looks for tools and configs in `<package>/.mim`, so both installs fill it."""

import runpy
import shutil
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py
from setuptools.command.editable_wheel import editable_wheel

ROOT = Path(__file__).resolve().parent
# OpenVINO's gain was measured on x86 only, and it has no wheels for Macs with such a CPU.
X86 = 'platform_machine in "x86_64 AMD64" and sys_platform != "darwin"'
MIM_CONTENTS = ("tools", "configs", "model-index.yml")
# Python runs this line at every start, so it imports nothing unless mim or a launcher is starting.
STARTUP = (
    "import sys; any(word.endswith(('mim', 'mim.exe', 'torchrun', 'torch.distributed.launch', "
    "'torch.distributed.run')) for word in sys.orig_argv[:4]) "
    "and __import__('mmxconn_startup').quieten()\n"
)


class BuildWithMimFolder(build_py):
    def run(self) -> None:
        package = Path(self.build_lib, "mmxconn")
        # Left-overs of an earlier build would ship files that have since been deleted.
        shutil.rmtree(package, ignore_errors=True)
        super().run()
        if self.editable_mode:
            return

        def unwanted(folder: str, names: list[str]) -> list[str]:
            if Path(folder) == ROOT:
                return [name for name in names if name not in MIM_CONTENTS]
            return ["__pycache__"]

        shutil.copytree(ROOT, package / ".mim", ignore=unwanted)
        Path(self.build_lib, "mmxconn_startup.pth").write_text(STARTUP, encoding="utf-8")


class EditableWithMimFolder(editable_wheel):
    def _ensure_dist_info(self) -> None:
        super()._ensure_dist_info()
        mim_folder = ROOT / "mmxconn" / ".mim"
        shutil.rmtree(mim_folder, ignore_errors=True)
        mim_folder.mkdir()
        for name in MIM_CONTENTS:
            (mim_folder / name).symlink_to(Path("..", "..", name), (ROOT / name).is_dir())
        # mim and mmengine join site-packages with the first line of this file to find a package.
        # An absolute path survives that join, and so leads them to the checkout.
        top_level = Path(self.dist_info_dir, "top_level.txt")
        top_level.write_text(f"{ROOT / 'mmxconn'}\nmmxconn\n", encoding="utf-8")

    def _install_namespaces(self, installation_dir: str, pth_prefix: str) -> None:
        super()._install_namespaces(installation_dir, pth_prefix)
        Path(installation_dir, "mmxconn_startup.pth").write_text(STARTUP, encoding="utf-8")


setup(
    name="mmxconn",
    version=runpy.run_path(str(ROOT / "mmxconn" / "version.py"))["__version__"],
    description="Cross-connected detection and segmentation for MMDetection and MMSegmentation",
    long_description=(ROOT / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    # An add-on has to fit into OpenMMLab's environments, and compiled mmcv 2.1 is built for 3.10.
    python_requires=">=3.10",
    packages=find_packages(include=["mmxconn", "mmxconn.*"]),
    py_modules=["mmxconn_startup"],
    package_data={"mmxconn.report": ["style.css"]},
    install_requires=[
        "torch>=2.1",
        "torchvision>=0.16",
        "numpy>=1.24",
        "mmengine>=0.10.3,<0.11",
        "mmcv-lite>=2.1,<2.2",  # mmdet and mmseg refuse 2.2
        "mmdet>=3.3,<3.4",
        "mmsegmentation>=1.2.2,<1.3",
        "openmim>=0.3.9",
        "opencv-python",
        # Later releases demand NumPy 2, which would break a user's torch 2.1 or 2.2.
        'opencv-python<4.12; python_version < "3.13"',
        # mim and mmengine import pkg_resources: gone after 80, broken on Python 3.12 in old ones.
        "setuptools>=70.1,<81",
        # openmim brings it in. Later releases pin setuptools 60, so pip would try some 30 in vain.
        "openxlab<0.0.12",
        "ftfy",  # mmseg imports ftfy and regex without declaring them
        "regex",
        "av>=17",  # earlier ones decode HD video with the colours of SD
        "filelock",
        "huggingface_hub",
        "joblib>=1.3",  # counts the cores that a container may use
        "lazy_loader",
        "matplotlib",
        "pillow>=10",
        "platformdirs",
        "pycocotools",
        "psutil",
        "pyyaml",
        "rich>=13",
        "safetensors",
        "scipy",
        "tabulate",
        "timm>=1.0.20",
        "xxhash",
    ],
    extras_require={
        # ONNX Runtime has no build for Python 3.15, where OpenVINO takes its place.
        "export": ["onnx", 'onnxruntime; python_version < "3.15"', f"openvino>=2025; {X86}"],
        "sam": ['transformers>=5.27,<6; python_version >= "3.11"'],
    },
    cmdclass={"build_py": BuildWithMimFolder, "editable_wheel": EditableWithMimFolder},
)
