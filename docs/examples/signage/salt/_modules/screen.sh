#!/bin/sh
# The kiosk's player, which fetches the playlist again when a line is added to its reload file.
set -eu
read -r _request
case $PINCH_REQUEST:${PINCH_FUNCTION-} in
describe:)
    echo '{"pinch": 1, "return": {"functions": {"reload": {"doc": "Shows the new playlist."}}}}'
    ;;
call:reload)
    date >>/srv/signage/reload
    echo '{"pinch": 1, "return": true}'
    ;;
esac
