#!/bin/sh
read -r request
case $PINCH_REQUEST in
describe) echo '{"pinch": 1, "return": {"functions": {"speed": {}}}}' ;;
*) echo '{"pinch": 1, "return": 1200}' ;;
esac
