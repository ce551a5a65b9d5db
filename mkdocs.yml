# The manual as a site: `make docs`. Paths are from the repository's root, which docs/mkdocs_hook.py arranges.
site_name: dq-ledger
site_description: Data quality for Apache Airflow 3
site_dir: .site
use_directory_urls: false
strict: true
hooks: [docs/mkdocs_hook.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  # The theme would otherwise load its fonts from Google.
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
extra_css: [docs/site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The anchors that a repository's host gives, so that one link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_section_style: list
            # The signatures give the types, so the docstrings do not.
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            line_length: 100
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: README.md
  - Guides:
      - docs/guard-a-warehouse.md
      - docs/check-a-table.md
      - docs/gate-closed.md
      - docs/upgrade.md
  - Concepts: docs/concepts.md
  - Reference:
      - Commands: docs/commands.md
      - Python API: docs/api.md
      - Setting up:
          - docs/installation.md
          - docs/projects.md
          - docs/operators.md
          - docs/deployment.md
      - Rules:
          - docs/rules.md
          - docs/checks.md
          - docs/monitor.md
          - docs/history-checks.md
          - docs/authoring.md
          - docs/language-models.md
          - docs/migration.md
      - Data:
          - docs/databases.md
          - docs/files.md
          - docs/lakes.md
          - docs/streams.md
          - docs/slices.md
          - docs/screening.md
          - docs/failing-rows.md
          - docs/diff.md
          - docs/dbt.md
      - Gates and lineage:
          - docs/gates.md
          - docs/lineage.md
          - docs/openlineage.md
      - Results:
          - docs/web.md
          - docs/alerts.md
          - docs/sql.md
          - docs/cookbook.md
          - docs/ledger-format.md
      - docs/performance.md
      - docs/limits.md
      - docs/comparison.md
      - CHANGELOG.md
  - Contributing:
      - CONTRIBUTING.md
      - docs/architecture.md
