#!/usr/bin/env bash
# Run actpred from this checkout, setting it up first when needed. Paths stay relative to the caller.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

if [ "${1-}" = test ] && [ ! -e "$root/.venv/.dev" ]; then
    bash "$root/_set.sh" --dev
elif [ ! -e "$root/.venv/.ready" ]; then
    bash "$root/_set.sh"
fi
case $OSTYPE in
    msys* | cygwin*) python=Scripts/python.exe ;;
    *) python=bin/python ;;
esac
export ACTPRED_COMMAND="bash $(printf %q "$0")" PYTHONPATH="$root${PYTHONPATH:+:$PYTHONPATH}"
exec "$root/.venv/$python" -P -m actpred "$@"
