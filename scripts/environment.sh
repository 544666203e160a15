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

# The test tools are large, and uv installs them several times as fast. It does not read pip's settings.
install_packages() {
    local python=$1 extra=$2
    if [[ $extra == dev ]] && "$python" -m pip install --quiet --no-compile uv &&
        "$python" -m uv pip install --quiet --python "$python" --editable "${root}[dev]"; then
        return
    fi
    "$python" -m pip install --quiet --no-compile --editable "$root${extra:+[$extra]}"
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
        install_packages "$venv/bin/python" "$extra" >&2
        # pip would compile on one core, and also large packages of which next to nothing is imported.
        local unused='site-packages/(.*/tests|cfnlint|graphql|moto|mpmath|mypyc?|networkx|sympy)/'
        "$venv/bin/python" -W ignore -m compileall -qq -j 0 -x "$unused" "$root/harpist" "$venv/lib" || true
        echo "$wanted" | tee "$venv/installed" >"$stamp"
    fi
    export PATH="$venv/bin:$PATH"
}

# The report's tests need a browser. Where that cannot be installed unasked, they skip.
install_browser() {
    if ! command -v chromium >/dev/null && ((EUID == 0)) && command -v apt-get >/dev/null; then
        echo "Installing Chromium." >&2
        (apt-get update && apt-get install --yes --no-install-recommends chromium fonts-dejavu-core) >/dev/null
    fi
}

use_test_environment() {
    install_browser &
    local browser=$!
    use_environment dev
    wait "$browser"
}
