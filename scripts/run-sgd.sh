#!/usr/bin/env bash
# Models by stochastic gradient descent. Arguments go to `harpist mf` or, if the first names one, to
# linear, linear-predict, mf-predict or mf-recommend. With none, it trains on generated ratings and rows.
set -euo pipefail
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/environment.sh"
use_environment

case ${1:-} in
    "") harpist mf sample:ratings && exec harpist linear sample:labelled ;;
    mf | mf-predict | mf-recommend | linear | linear-predict) exec harpist "$@" ;;
    *) exec harpist mf "$@" ;;
esac
