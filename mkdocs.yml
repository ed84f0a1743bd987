# Build with `tools/dev docs`, which first gathers the pages in docs_dir.
site_name: gpulane
docs_dir: .dev/docs/pages
site_dir: .dev/docs/site
use_directory_urls: false
strict: true

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false
            docstring_section_style: list
            # One entry may describe several arguments, as in "threads, workgroups: ...".
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            filters: ["!^_"]
            inherited_members: true
            line_length: 72
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true

nav:
  - Introduction: README.md
  - docs/tutorial.md
  - Kernels:
      - docs/kernels-and-buffers.md
      - docs/arrays.md
      - docs/debugging.md
      - docs/measuring.md
      - docs/command-line.md
  - Serving:
      - docs/graphs-and-serving.md
      - docs/graphs-with-state.md
      - docs/sharing-memory.md
      - docs/running-a-model.md
      - docs/expert-kernels.md
  - Finding and sharing GPUs:
      - docs/discovery.md
      - docs/choosing-gpus.md
      - docs/monitoring.md
      - docs/placing-work.md
      - docs/ray.md
  - Platforms and limits:
      - docs/platforms.md
      - docs/proving-a-gpu.md
      - docs/settings-and-limits.md
      - docs/performance.md
      - CHANGELOG.md
  - API reference:
      - docs/reference/devices.md
      - docs/reference/graphs.md
      - docs/reference/measuring.md
      - docs/reference/discovery.md
      - docs/reference/kernels.md
      - docs/reference/ray.md
      - docs/reference/errors.md
  - Development:
      - CONTRIBUTING.md
      - docs/architecture.md
      - docs/production-drivers.md
