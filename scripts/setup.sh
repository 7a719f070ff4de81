# Set-up shared by scripts/run and scripts/test. It writes to standard error only,
# so that a command's own output can be piped.
root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
venv="${TASKER_VENV:-$root/.venv}"

say() { echo "$*" >&2; }
give_up() { say "$*"; exit 1; }
have() { command -v "$1" >/dev/null 2>&1; }

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"
    elif have sudo && [ -t 0 ]; then sudo "$@"
    elif have sudo; then sudo -n "$@"
    else return 1
    fi
}

# install_package WHAT APT_NAME DNF_NAME BREW_NAME
install_package() {
    say "Installing $1..."
    if have apt-get; then
        as_root apt-get update -qq >&2 || true # one unreachable repository must not stop the install
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$2" >&2 ||
            give_up "Could not install $1. Run this, then try again: sudo apt-get install $2"
    elif have dnf; then
        as_root dnf install -y -q "$3" >&2 ||
            give_up "Could not install $1. Run this, then try again: sudo dnf install $3"
    elif have brew; then
        brew install "$4" >&2 || give_up "Could not install $1. Run this, then try again: brew install $4"
    else
        give_up "Install $1 with your package manager (Debian calls it $2), then try again."
    fi
}

find_python() {
    for python in python3 python3.14 python3.13 python3.12 python3.11; do
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return
    done
    return 1
}

# need_packages run|dev
need_packages() {
    local wanted
    wanted="$root $(cat "$root/requirements/$1.txt" "$root/pyproject.toml" | cksum)"
    [ "$(cat "$venv/$1.installed" 2>/dev/null)" = "$wanted" ] && return
    if [ ! -x "$venv/bin/pip" ]; then
        find_python || install_package "Python" python3 python3.12 python
        find_python || give_up "Install Python 3.11 or later, then try again."
        "$python" -c 'import ensurepip' 2>/dev/null ||
            install_package "Python's venv module" python3-venv python3-pip python
        "$python" -m venv "$venv" >&2
    fi
    say "Installing Python packages into $venv (once, about a minute)..."
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        -r "$root/requirements/$1.txt" -e "$root" >&2
    echo "$wanted" >"$venv/$1.installed"
}

need_postgres() {
    [ -n "${TASKER_POSTGRES_BIN:-}" ] || "$venv/bin/python" -m tasker_site.postgres_programs ||
        install_package "PostgreSQL" postgresql postgresql-server postgresql@17
}

need_redis() {
    have redis-server || install_package "Redis" redis-server redis redis
}

need_chromium() {
    [ -n "${TASKER_CHROMIUM:-}" ] || have chromium-headless-shell || have chromium ||
        have chromium-browser || have google-chrome ||
        install_package "Chromium" chromium-headless-shell chromium chromium
}

need_curl() {
    have curl || install_package "curl" curl curl curl
}
