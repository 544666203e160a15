#!/usr/bin/env bash
# Clusters of a collection of texts. Arguments go to `harpist flock`; with none, it runs on the docstrings
# of the Python standard library.
set -euo pipefail
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/environment.sh"
use_environment

(($#)) || set -- sample:text
exec harpist flock "$@"
