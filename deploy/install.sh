# shellcheck shell=bash
# Installs what deploy/start, tests/run and .ci/run need. They source it from the root of the checkout.

TOOLS=$PWD/.tools
export PATH=$PATH:/usr/sbin:$HOME/.local/bin:${CARGO_HOME:-$HOME/.cargo}/bin:$TOOLS/bin

say() { echo "tenko: $*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

need_rust() {
    local wanted found
    wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    have cargo || die "Rust is not installed; install $wanted or later with rustup (https://rustup.rs), then run this again"
    found=$(cargo --version | cut -d' ' -f2)
    if [ "$(printf '%s\n' "$wanted" "$found" | sort -V | head -n1)" != "$wanted" ]; then
        die "Rust $found is too old; get $wanted or later with 'rustup update', then run this again"
    fi
    if have cc; then return; fi
    if [ "$(uname)" = Darwin ]; then die "a C compiler is missing; run 'xcode-select --install', then run this again"; fi
    [ "$(id -u)" = 0 ] || die "a C compiler is missing; run 'sudo apt-get install gcc libc6-dev', then run this again"
    install_packages gcc libc6-dev
}

need_apt() {
    if have apt-get; then return; fi
    if [ "$(uname)" = Darwin ]; then die "$1 is missing; run 'brew install $1', then run this again"; fi
    die "$1 is missing, and this machine has no apt; install it with your package manager, then run this again"
}

# install_packages PACKAGE...: for the whole machine, which takes root.
install_packages() {
    need_apt "$1"
    say "installing $*"
    apt-get -qq update || say "some package lists could not be read; going on with the others"
    DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$@" >&2
}

# private_apt SUITE ARGUMENT...: apt-get with its state in .tools, so that it needs no root.
# SUITE is "machine", or a Debian release whose sources.list is in that state folder.
private_apt() {
    local state=$TOOLS/apt/$1
    local options=(-o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state" -o Debug::NoLocking=1)
    options+=(-o "APT::Sandbox::User=$(id -un)")
    if [ "$1" != machine ]; then options+=(-o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=-); fi
    mkdir -p "$state/lists/partial" "$state/archives/partial"
    if [ -z "$(find "$state" -maxdepth 1 -name updated -mmin -60)" ]; then
        if apt-get -qq "${options[@]}" update >&2; then touch "$state/updated"; fi
    fi
    apt-get -qq "${options[@]}" "${@:2}"
}

# unpack_packages PACKAGE...: into .tools/root, with those of their dependencies that the machine lacks.
unpack_packages() {
    local archive
    need_apt "$1"
    say "unpacking $* into $TOOLS"
    private_apt machine install --download-only --reinstall --no-install-recommends "$@" >&2
    for archive in "$TOOLS"/apt/machine/archives/*.deb; do
        dpkg -x "$archive" "$TOOLS/root"
        rm "$archive"
    done
}

# unpack_program PROGRAM [PACKAGE...]: puts a missing program in .tools/bin.
# Servers come this way even for root, because installing their packages would start them on every interface.
unpack_program() {
    local program=$1 unpacked
    if have "$program"; then return; fi
    if [ $# -gt 1 ]; then shift; fi
    unpack_packages "$@"
    unpacked=$(PATH=$TOOLS/root/usr/bin:$TOOLS/root/usr/sbin type -P "$program") || die "$* has no program $program"
    mkdir -p "$TOOLS/bin"
    printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' \
        "$TOOLS/root/usr/lib/$(uname -m)-linux-gnu" "$unpacked" >"$TOOLS/bin/$program"
    chmod +x "$TOOLS/bin/$program"
}

# need_program PROGRAM [PACKAGE...]: installs a missing program for the machine as root, and in .tools otherwise.
need_program() {
    if have "$1"; then return; fi
    if [ "$(id -u)" != 0 ]; then
        unpack_program "$@"
    elif [ $# -gt 1 ]; then
        install_packages "${@:2}"
    else
        install_packages "$1"
    fi
}

# Debian's build reads its templates from a fixed place.
need_alertmanager() {
    local templates=/usr/share/prometheus/alertmanager
    unpack_program prometheus-alertmanager
    if [ -e $templates/default.tmpl ] || [ ! -d "$TOOLS/root$templates" ]; then return; fi
    install -D -m 644 -t $templates "$TOOLS/root$templates"/*.tmpl ||
        die "Alertmanager needs its templates; run 'sudo install -D -m 644 -t $templates $TOOLS/root$templates/*.tmpl'"
}

# fetch_program SUITE NAME FILE: a package's program of the same name alone, for those that need no libraries with them.
fetch_program() {
    local folder=$TOOLS/apt/$1/$2
    need_apt "$2"
    say "installing $2 as $3"
    rm -rf "$folder"
    mkdir -p "$folder" "$(dirname "$3")"
    (cd "$folder" && private_apt "$1" download "$2") || die "apt has no $2; install it yourself, then run this again"
    dpkg -x "$folder"/*.deb "$folder"
    mv "$folder"/usr/*bin/"$2" "$3"
    rm -r "$folder"
}

# need_nats_server FOLDER: where it goes if the machine has none.
need_nats_server() {
    [ -n "${TENKO_NATS_SERVER:-}" ] || have nats-server || fetch_program machine nats-server "$1/nats-server"
}

# need_from_debian_13 NAME FILE: through the mirror that the machine already uses. Off Debian, the machine's own.
need_from_debian_13() {
    local mirror
    if [ -x "$2" ]; then return; fi
    need_apt "$1"
    # shellcheck disable=SC2016 # apt expands it.
    mirror=$(private_apt machine indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    if [ -z "$mirror" ]; then
        fetch_program machine "$@"
    else
        mkdir -p "$TOOLS/apt/trixie"
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" \
            >"$TOOLS/apt/trixie/sources.list"
        fetch_program trixie "$@"
    fi
}

# Debian 12 has 2.9.
need_newer_nats_server() {
    local file=$TOOLS/nats-2.10/nats-server
    need_from_debian_13 nats-server "$file"
    if "$file" --version | grep -q 'v2\.[0-9]\.'; then
        rm "$file"
        die "apt has no nats-server 2.10 or later; put one at $file, then run this again"
    fi
}

# need_python_packages NAME REQUIREMENT...: a virtual environment of their own, in .tools/python/NAME.
need_python_packages() {
    local folder=$TOOLS/python/$1 pip
    shift
    if [ "$(cat "$folder/installed" 2>/dev/null)" = "$*" ] && [ -x "$folder/bin/python" ]; then return; fi
    need_program python3
    say "installing $* into $folder"
    if python3 -c 'import ensurepip' 2>/dev/null; then
        python3 -m venv --clear "$folder"
        pip=(-m pip)
    else
        # Debian's Python comes with no pip, and this package of it needs no root.
        unpack_packages python3-pip-whl
        python3 -m venv --clear --without-pip "$folder"
        pip=("$(echo "$TOOLS"/root/usr/share/python-wheels/pip-*.whl)/pip")
    fi
    "$folder/bin/python" "${pip[@]}" install --quiet --disable-pip-version-check "$@" >&2
    echo "$*" >"$folder/installed"
}

# need_node_packages NAME PACKAGE...: in .tools/node/NAME, with their programs on the PATH.
need_node_packages() {
    local folder=$TOOLS/node/$1
    shift
    PATH=$folder/node_modules/.bin:$PATH
    need_program npm
    if [ "$(cat "$folder/installed" 2>/dev/null)" = "$*" ]; then return; fi
    say "installing $* into $folder"
    mkdir -p "$folder"
    npm install --prefix "$folder" --silent --ignore-scripts --no-audit --no-fund "$@" >&2
    echo "$*" >"$folder/installed"
}
