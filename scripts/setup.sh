# shellcheck shell=sh
# What scripts/demo and scripts/test share: finding or installing what they need, and building.
# Source it from the repository's root.
#
# A list of needs has one line for each: its Debian package, a probe, and what to probe for.
# Probing instead of asking dpkg accepts tools from any source, and works on any system.

# shellcheck disable=SC2034 # for the scripts that source this one
build_needs="
gcc                 program  ${CC:-cc}
libc6-dev           header   stdio.h
make                program  make
cmake               program  cmake
pkg-config          program  pkg-config
protobuf-c-compiler program  protoc-c
libprotobuf-c-dev   library  libprotobuf-c
libxml2-dev         library  libxml-2.0
libsleef-dev        library  sleef
libjansson-dev      library  jansson
libzip-dev          library  libzip
zlib1g-dev          library  zlib
libxxhash-dev       library  libxxhash
libpthreadpool-dev  header   pthreadpool.h"

jobs=${JOBS:-$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)}

has() {
    # shellcheck disable=SC2086 # CC may hold several words
    case $1 in
    program) command -v "${2%% *}" ;;
    library) pkg-config --exists "$2" ;;
    header) echo "#include <$2>" | ${CC:-cc} -E - ;;
    module) "${PYTHON:-python3}" -c "import $2" ;;
    file) test -e "$2" ;;
    esac >/dev/null 2>&1
}

# missing NEEDS prints the lines of those that are not met.
missing() {
    echo "$1" | while read -r package probe name; do
        [ -z "$package" ] || has "$probe" "$name" || echo "$package $probe $name"
    done
}

apt_get() {
    set -- env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
    [ "$(id -u)" = 0 ] || set -- sudo "$@"
    "$@" </dev/null
}

can_install() {
    has program apt-get && has program dpkg && { [ "$(id -u)" = 0 ] || has program sudo; }
}

# provide NEEDS installs what is missing where it can. If anything is left, it lists that and fails.
provide() {
    packages=$(missing "$1" | awk '{ printf " %s", $1 }')
    [ -n "$packages" ] || return 0
    if can_install; then
        echo "Installing$packages"
        # One unreachable source fails the update, but seldom the installation.
        apt_get update || true
        # shellcheck disable=SC2086 # one word for each package
        apt_get install -y --no-install-recommends $packages || true
    fi
    left=$(missing "$1")
    [ -n "$left" ] || return 0
    echo "These are missing, and could not be installed:" >&2
    echo "$left" | awk '{ printf "  %-8s %-24s (Debian and Ubuntu: %s)\n", $2, $3, $1 }' >&2
    return 1
}

# configure DIRECTORY CMAKE_OPTION... keeps the generator of a directory that has one.
configure() {
    directory=$1
    shift
    if [ ! -e "$directory/CMakeCache.txt" ] && has program ninja; then
        set -- -G Ninja "$@"
    fi
    cmake -S . -B "$directory" --log-level=WARNING "$@"
}

# build DIRECTORY CMAKE_OPTION...
build() {
    configure "$@" && cmake --build "$1" --parallel "$jobs"
}
