# Sourced by the other scripts: installs Debian or Ubuntu packages, and this project into .venv.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

need_packages() {
    command -v apt-get >/dev/null || return 0
    local missing=() name sudo=()
    for name in "$@"; do
        # Newer releases renamed some libraries to end in t64.
        [[ $(dpkg-query -Wf '${Status}' "$name" "${name}t64" 2>/dev/null) == *'ok installed'* ]] ||
            missing+=("$name")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing ${missing[*]}" >&2
    [ "$(id -u)" = 0 ] || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq >&2
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

usable_python() {
    local name check='import ensurepip, os, sys, sysconfig
sys.exit(sys.version_info < (3, 11) or not os.path.exists(sysconfig.get_path("include") + "/Python.h"))'
    for name in python3 python3.13 python3.12 python3.11; do
        if "$name" -c "$check" 2>/dev/null; then echo "$name" && return; fi
    done
    return 1
}

# Takes the extras, such as "[test]". Builds again only when a source of the build has changed.
install_project() {
    command -v cc >/dev/null || need_packages gcc libc6-dev
    if [ ! -x "$venv/bin/pip" ]; then
        usable_python >/dev/null || need_packages python3-venv python3-dev
        usable_python >/dev/null || need_packages python3.11-venv python3.11-dev
        "$(usable_python)" -m venv "$venv"
    fi
    local stamp=$venv/installed$1 sources
    sources=$(cd "$root" && cat pyproject.toml setup.py cyext/*.{pyx,pxd,h} | cksum)
    if [ "$(cat "$stamp" 2>/dev/null)" != "$sources" ] || ! compgen -G "$root/cyext/wal.*.so" >/dev/null; then
        echo "Building replay in $venv" >&2
        "$venv/bin/pip" install --quiet --disable-pip-version-check --editable "$root$1" >&2
        echo "$sources" >"$stamp"
    fi
    export PATH=$venv/bin:$PATH
}
