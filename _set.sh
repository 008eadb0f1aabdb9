#!/usr/bin/env bash
# Make .venv beside this file and install what actpred needs.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

usage="usage: bash _set.sh [--gpu | --robot] [--dev]
  --gpu    torch with CUDA instead of the CPU-only build
  --robot  only what driving, recording and running an .onnx need; no torch
  --dev    also every extra, the test runner and the linters"
kind=cpu dev=
for flag in "$@"; do
    case $flag in
        --gpu | --robot) kind=${flag#--} ;;
        --dev) dev=yes ;;
        -h | --help) echo "$usage"; exit ;;
        *) echo "error: unknown flag $flag; see bash _set.sh --help" >&2; exit 2 ;;
    esac
done
exec >&2  # _run.sh may be in a pipe that expects only results

case $OSTYPE in
    msys* | cygwin*) python=.venv/Scripts/python.exe base=${PYTHON:-python} ;;
    *) python=.venv/bin/python base=${PYTHON:-python3} ;;
esac
if ! $python -m pip --version >/dev/null 2>&1; then
    "$base" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        { echo "error: actpred needs Python 3.11 or newer; name one with PYTHON=python3.12"; exit 2; }
    "$base" -m venv .venv
fi
install() { $python -m pip install "$@"; }
install_listed() { cat > .venv/wanted.txt && install -r .venv/wanted.txt; }

cpu_index=https://download.pytorch.org/whl/cpu
if [ $kind = robot ]; then
    # picamera2 and HailoRT come from apt, and are built for the system's NumPy. Another one would break them.
    $python -c "import pathlib; p = pathlib.Path('.venv/pyvenv.cfg')
p.write_text(p.read_text().replace('site-packages = false', 'site-packages = true'))"
    numpy=$("$base" -s -c 'import numpy; print("numpy==" + numpy.__version__)' 2>/dev/null || true)
    { grep '# robot' requirements.txt; echo "$numpy"; } | install_listed
else
    if [ $kind = gpu ]; then
        # pip would count an installed CPU build as good enough.
        if $python -m pip show torch 2>/dev/null | grep '^Version:.*+cpu'; then
            $python -m pip uninstall --yes torch torchvision
        fi
    elif $python -c "import urllib.request as u; u.urlopen('$cpu_index/torch/', timeout=4)" 2>/dev/null; then
        install --index-url $cpu_index -c requirements.txt torch torchvision || echo "Taking torch from the default index instead."
    fi
    install -r requirements.txt
fi
if [ $dev ]; then
    $python -c "import tomllib
print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['dev'], sep='\n')" | install_listed
    touch .venv/.dev
fi

site=$($python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
$python -c 'import os; print(os.getcwd())' > "$site/actpred.pth"
# For the short `from dataset import DataRecorder`. With actpred/ on the path, our utils/ and data/ would hide a user's.
for module in dataset predict; do
    echo "from actpred.$module import *" > "$site/$module.py"
done
touch .venv/.ready
echo "actpred is set up."
