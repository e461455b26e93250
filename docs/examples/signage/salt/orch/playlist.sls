sync:
  salt.function:
    - name: saltutil.sync_modules
    - tgt: gateway or kiosk-*
    - tgt_type: compound
    - expect_minions: false

check:
  salt.function:
    - name: playlist.check
    - tgt: gateway
    - kwarg:
        path: {{ pillar['path'] | yaml_dquote }}
    - require: [sync]

# One screen goes dark at a time, and the first that fails is the last to try.
reload:
  salt.function:
    - name: screen.reload
    - tgt: kiosk-*
    - batch: 1
    - max_failures: 1
    - expect_minions: false
    - require: [check]
