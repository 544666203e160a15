#!/usr/bin/env bash
# Installs what the tests need and runs them. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/environment.sh"
use_test_environment

cd "$root"
exec pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder "$@"
