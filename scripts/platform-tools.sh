#!/usr/bin/env bash
# Installs the programs that tests/platforms needs: Debian's on the system, and conda-forge's in the given folder.
set -euo pipefail
folder=$1

fail() {
  echo "make platforms: $*" >&2
  exit 1
}

[ "$(uname -sm)" = "Linux x86_64" ] || fail "this needs Linux on x86-64, where Wine can run Windows' Python."
command -v micromamba >/dev/null || fail "micromamba is not on PATH. Install it, and run this again."

# Each line has a program, and then the packages that bring it.
missing=()
while read -r program packages; do
  read -ra names <<<"$packages"
  command -v "$program" >/dev/null || missing+=("${names[@]}")
done <<'PROGRAMS'
wine wine wine64
x86_64-w64-mingw32-ld binutils-mingw-w64-x86-64
WebKitWebDriver webkit2gtk-driver fonts-liberation
Xvfb xvfb
xdotool xdotool
PROGRAMS
if [ ${#missing[@]} -gt 0 ]; then
  if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    fail "install these Debian packages, or their equivalents, and run this again: ${missing[*]}"
  fi
  apt-get update -qq
  # `make test` may be installing Chromium, so this waits for its turn.
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=600 \
    "${missing[@]}" >/dev/null
fi

# The folder is kept until this script changes.
cmp -s "$0" "$folder/installed" && exit
rm -rf "$folder"
create() {
  micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$folder/$1" "${@:2}"
}
create programs seaweedfs=4.18 actionlint=1.7 shellcheck powershell=7
create oldest python=3.11
create newest python=3.15
create windows --platform win-64 python=3.12

# Wine 8 lacks two things that Windows has. Python does without WMI if its module is absent, and
# the random numbers that `cryptography` asks of bcryptprimitives.dll can come from an older function.
rm "$folder/windows/DLLs/_wmi.pyd"
printf 'LIBRARY bcryptprimitives\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$folder/random.def"
x86_64-w64-mingw32-ld --shared --entry 0 -o "$folder/windows/bcryptprimitives.dll" "$folder/random.def"
cp "$0" "$folder/installed"
