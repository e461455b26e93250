base:
  '*':
    - kiosk
