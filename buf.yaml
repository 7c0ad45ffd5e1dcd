version: v2
modules:
  - path: .
    includes: [skillway/protos]
lint:
  use: [STANDARD, COMMENTS]
  # The files lie where Python imports their stubs from, not under skillway/v1.
  except: [PACKAGE_DIRECTORY_MATCH]
