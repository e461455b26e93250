roll-out-the-playlist:
  runner.state.orchestrate:
    - args:
        - mods: orch.playlist
        - pillar:
            path: {{ data['path'] | yaml_dquote }}
