"""Runs the quick tests on the newest or the oldest versions that pyproject.toml allows.

    python scripts/check_versions.py newest --python 3.13
    python scripts/check_versions.py oldest --python 3.11

It needs uv (pip install uv). Further arguments go to pytest, such as --last-failed.
"""

import argparse
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RESOLUTIONS = {"newest": "highest", "oldest": "lowest-direct"}
# The gcs extra would hold the oldest versions of datasets and fsspec out of reach.
EXTRAS = {"newest": "gcs,onnx,plots,tensorboard", "oldest": "onnx,plots,tensorboard"}
TEST_TOOLS = ["hypothesis", "openpyxl", "pytest"]
# Together these use every dependency, in about two minutes.
QUICK_TESTS = [
    "tests/common",
    "tests/data/formats",
    "tests/data/test_sources.py",
    "tests/data/test_wording.py",
    "tests/data/tables/test_writing.py",
    "tests/experiments/test_analyses.py::test_a_plot_without_results_is_left_out_and_files_are_repeatable",
    "tests/export/test_export.py::test_int8_quantises_the_encoder_and_is_checked_on_a_file",
    "tests/export/test_export.py::test_the_folder_gives_the_models_probabilities_and_labels[pairs]",
    "tests/export/test_export.py::test_weights_too_large_for_one_file_get_their_own[False]",
    "tests/models/test_hub.py",
    "tests/models/test_loading.py::test_a_bare_vocabulary_serves_as_the_tokenizer",
    "tests/models/test_transformer.py::test_remat_keeps_less_for_the_same_gradients",
    "tests/runs/test_presets.py::test_foreign_rows_are_counted_whatever_their_length_and_order",
    "tests/runs/test_train.py::test_tensorboard_gets_the_losses",
    "tests/scale/test_devices.py::test_cudnn_gets_whole_heads_when_fsdp_does_not_divide_them",
    "tests/scale/test_resume.py::test_a_damaged_checkpoint_is_named_and_left",
    "tests/stored/test_released.py::test_an_interrupted_run_ends_where_the_whole_one_did",
    "tests/test_estimator.py::test_it_survives_clone_and_cross_validation",
]
GCS_TEST = "tests/scale/test_bucket.py::test_a_killed_runs_lease_expires"


def install(versions: str, python: str, environment: Path) -> None:
    pins = environment.with_suffix(".txt")
    extras = [f"--extra={extra}" for extra in EXTRAS[versions].split(",")]
    resolve = ["--upgrade", f"--resolution={RESOLUTIONS[versions]}", f"--output-file={pins}"]
    for command in (
        ["venv", "--allow-existing", f"--python={python}", environment],
        ["pip", "compile", f"--python={environment}", *resolve, *extras, "pyproject.toml"],
        ["pip", "install", f"--python={environment}", f"--requirements={pins}", *TEST_TOOLS],
    ):
        subprocess.run(["uv", "--quiet", *command], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    print(f"The versions are listed in {pins}.", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("versions", choices=RESOLUTIONS)
    parser.add_argument("--python", default=sys.executable, help="a version or an interpreter")
    parser.add_argument("--folder", type=Path, default=ROOT / ".venvs", help="for the environments")
    args, to_pytest = parser.parse_known_args()
    environment = args.folder.resolve() / args.versions
    install(args.versions, args.python, environment)
    pytest = [environment / "bin" / "python", "-m", "pytest", f"-ocache_dir={environment}/pytest"]
    tests = [*QUICK_TESTS, *[GCS_TEST] * ("gcs" in EXTRAS[args.versions])]
    return subprocess.call([*pytest, *tests, *to_pytest], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main())
