#!/bin/sh
# Installs or upgrades the agent on 64-bit Raspberry Pi OS. Run it with sudo.
# Pairing, calibration and fitting are in /var/lib/otofleet-agent, which this never changes.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
[ "$(id -u)" = 0 ] || { echo "Run this with sudo." >&2; exit 2; }
[ "$(getconf LONG_BIT)" = 64 ] || { echo "The agent needs the 64-bit Raspberry Pi OS." >&2; exit 2; }
umask 022

apt-get update --quiet
apt-get install --quiet --yes --no-install-recommends alsa-utils libportaudio2 python3-venv
id otofleet >/dev/null 2>&1 || useradd --system --groups audio --home-dir /var/lib/otofleet-agent otofleet
install -d -o otofleet -g otofleet -m 700 /var/lib/otofleet-agent
install -d -o otofleet -g otofleet /var/cache/otofleet-agent
echo "otofleet - rtprio 70" >/etc/security/limits.d/otofleet.conf

# The old release keeps running, and stays the one that starts, until the new one is whole and compiled.
mkdir -p /opt/otofleet
release=$(mktemp -d /opt/otofleet/release-XXXXXX)
chmod 755 "$release"
NUMBA_CACHE_DIR=/var/cache/otofleet-agent "$here/build.sh" "$release"
chown -R otofleet:otofleet /var/cache/otofleet-agent
sync
ln -sfn "$release" /opt/otofleet/next
mv -T /opt/otofleet/next /opt/otofleet/current

install -m 755 "$here/otofleet" /usr/local/bin/otofleet
install -m 644 "$here/otofleet-agent.service" /etc/systemd/system/otofleet-agent.service
systemctl daemon-reload
systemctl enable otofleet-agent
systemctl restart otofleet-agent
find /opt/otofleet -maxdepth 1 -name 'release-*' ! -path "$release" -exec rm -r {} +
echo "The agent is running. See what it still needs with: otofleet agent status"
