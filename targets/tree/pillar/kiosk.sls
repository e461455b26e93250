kiosk:
  folder: {{ grains['scratch'] }}
  screens: {left: 1920, right: 1080}
  # More than 32 bits.
  disk_bytes: 31914983424
