#!/usr/bin/env bash
# Make .venv beside this file and install what actpred needs.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

usage="usage: bash _set.sh [--gpu | --robot] [--dev]
  --gpu    torch with CUDA instead of the CPU-only build
  --robot  only what recording and prediction from .onnx need; no torch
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

if [ ! -x .venv/bin/pip ]; then
    "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        { echo "error: actpred needs Python 3.11 or newer; name one with PYTHON=python3.12"; exit 2; }
    "${PYTHON:-python3}" -m venv .venv
fi
python=.venv/bin/python
install() { $python -m pip install "$@"; }

cpu_index=https://download.pytorch.org/whl/cpu
if [ $kind = robot ]; then
    install -r <(grep '# robot' requirements.txt)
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
    install -r <($python -c "import tomllib
print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['dev'], sep='\n')")
    touch .venv/.dev
fi

site=$($python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
echo "$PWD" > "$site/actpred.pth"
# For the short `from dataset import DataRecorder`. With actpred/ on the path, our utils/ and data/ would hide a user's.
for module in dataset predict; do
    echo "from actpred.$module import *" > "$site/$module.py"
done
touch .venv/.ready
echo "actpred is set up."
