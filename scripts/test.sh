#!/usr/bin/env bash
# Installs what the tests need and runs them. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/environment.sh"
use_environment dev

# The report's tests need a browser. Where that cannot be installed unasked, they skip.
if ! command -v chromium >/dev/null && ((EUID == 0)) && command -v apt-get >/dev/null; then
    echo "Installing Chromium." >&2
    (apt-get update && apt-get install --yes --no-install-recommends chromium fonts-dejavu-core) >/dev/null
fi

cd "$root"
exec pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder "$@"
