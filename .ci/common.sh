# What the scripts of this folder share. They run in the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export UNDULA_DATA=${UNDULA_DATA:-$PWD/../shared/data} CARGO_INCREMENTAL=0

step() { printf '\n== %s (%d s)\n' "$1" "$SECONDS"; }

# from_debian PACKAGE...
from_debian() {
    if [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed) != "$#" ]]; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
    fi
}

# from_conda FOLDER PACKAGE...: their programs come first on the path afterwards.
from_conda() {
    if [[ $(cat "$1/wanted" 2>/dev/null) != "${*:2}" ]]; then
        rm -rf "$1"
        micromamba create -q -y -p "$PWD/$1" -c conda-forge "${@:2}"
        echo "${*:2}" >"$1/wanted"
    fi
    PATH=$PWD/$1/bin:$PATH
}
