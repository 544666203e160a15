#!/usr/bin/env bash
# Moments of a table. Arguments go to `harpist moments`; with none, it runs on a generated sample.
set -euo pipefail
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/environment.sh"
use_environment

(($#)) || set -- sample:table
exec harpist moments "$@"
