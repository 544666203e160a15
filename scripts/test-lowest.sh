#!/usr/bin/env bash
# Runs the quick tests with the lowest versions that pyproject.toml allows, in an environment of
# its own, which HARPIST_LOWEST_VENV moves. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/environment.sh"
venv=${HARPIST_LOWEST_VENV:-${TMPDIR:-/tmp}/harpist-lowest-$UID}
cd "$root"

if [[ ! -x $venv/bin/uv ]]; then
    "$(find_python)" -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet uv
fi
export VIRTUAL_ENV=$venv PATH="$venv/bin:$PATH"

# The test tools have no lower bounds, so they come second, and are the newest that fit.
uv pip compile pyproject.toml --extra={cuda,delta,embed,s3,serve,sklearn,spacy} \
    --resolution lowest-direct --no-header --no-annotate >"$venv/lowest.txt"
uv pip install --quiet --constraints "$venv/lowest.txt" --editable '.[dev]'
echo "The versions are in $venv/lowest.txt." >&2

exec pytest --quick "$@"
