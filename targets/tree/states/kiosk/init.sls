{% set folder = pillar['kiosk']['folder'] %}

{{ folder }}/kiosk.conf:
  file.managed:
    - source: salt://kiosk/kiosk.conf.j2
    - template: jinja
    - makedirs: true
    - mode: '0640'

reload:
  cmd.run:
    - name: echo reloaded >> reloads
    - cwd: {{ folder }}
    - onchanges:
      - file: {{ folder }}/kiosk.conf
