# This runs the same linters as CI, at the versions that pyproject.toml pins.
repos:
  - repo: local
    hooks:
      - id: lint
        name: tools/dev lint
        entry: tools/dev lint
        language: system
        pass_filenames: false
        always_run: true
