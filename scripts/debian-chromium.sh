#!/usr/bin/env bash
# Installs Debian's Chromium for the browser tests, if there is none and this is root on Debian.
set -euo pipefail
if ! command -v chromium >/dev/null && [ "$(id -u)" = 0 ] && grep -qs '^ID=debian' /etc/os-release; then
  apt-get update -qq
  # Most of what it recommends is for a desktop, such as printing.
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-liberation >/dev/null
fi
