# Sourced by the other scripts. `use_environment [EXTRA]` makes or updates the checkout's
# virtual environment and puts it on the PATH. HARPIST_VENV moves it; PYTHON picks its interpreter.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

find_python() {
    local candidate
    for candidate in ${PYTHON:+"$PYTHON"} python3 python3.13 python3.12 python3.11; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    echo "Harpist needs Python 3.11 or later. Install one, or set PYTHON to its path." >&2
    return 1
}

use_environment() {
    local extra=${1:-} venv=${HARPIST_VENV:-$root/.venv} python
    local stamp=$venv/installed${extra:+-$extra} wanted
    wanted="$root $(cksum <"$root/pyproject.toml")"
    if [[ ! -f $stamp || $(<"$stamp") != "$wanted" ]]; then
        echo "Installing Harpist into $venv. This happens once." >&2
        if [[ ! -x $venv/bin/pip ]]; then
            python=$(find_python)
            "$python" -m venv "$venv" >&2
        fi
        "$venv/bin/python" -m pip install --quiet --editable "$root${extra:+[$extra]}" >&2
        "$venv/bin/python" -m compileall -q "$root/harpist" >&2 || true  # As pip does for a wheel.
        echo "$wanted" | tee "$venv/installed" >"$stamp"
    fi
    export PATH="$venv/bin:$PATH"
}
