# shellcheck shell=bash
# Installing tools for the tests. Sourced by the other scripts.

# The testkit looks for servers here too.
servers=${WAKELINE_SERVERS:-/var/tmp/wakeline-servers}

as_root() {
    if [[ $EUID -eq 0 ]]; then "$@"; else sudo -n "$@"; fi
}

# apt_install PACKAGE: fails quietly without apt, without the right to use it, or if it lacks the package.
apt_install() {
    { command -v apt-get && as_root true; } >/dev/null 2>&1 || return 1
    if [[ -z ${apt_updated:-} ]]; then
        # One unreachable repository need not matter.
        as_root apt-get update -qq || true
        apt_updated=yes
    fi
    apt-get install --simulate "$1" >/dev/null 2>&1 || return 1
    echo "Installing $1 with apt" >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$1" >&2
}

# conda_install FOLDER SPEC...: installs into FOLDER under $servers.
conda_install() {
    command -v micromamba >/dev/null || return 1
    echo "Installing $2 from conda-forge into $servers/$1" >&2
    # Under root, servers run as another user, who must be able to read them.
    (umask 022 && mkdir -p "$servers" &&
        micromamba create --yes --quiet --prefix "$servers/$1" --override-channels --channel conda-forge "${@:2}" >&2)
}

# cannot_install WHAT [PACKAGE]
cannot_install() {
    cat >&2 <<END
Cannot install $1. Do one of these, then run this again:${2:+
  - install the Debian package $2}
  - put micromamba on PATH, and make sure that you can write to $servers
    (WAKELINE_SERVERS names another folder)
END
    exit 1
}

# need PROGRAM...
need() {
    for program; do
        command -v "$program" >/dev/null && continue
        echo "$program is not installed; docs/install.md lists what this needs" >&2
        exit 1
    done
}

# Prints the comment that opens the calling script.
usage() {
    sed -n '2,/^[^#]/s/^# \?//p' "$0" >&2
    exit 2
}
