title: Tensor completion with error bars
author: the tcbook maintainers
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [".*", "*.egg-info", build, dist, tests]
bibtex_bibfiles: [book/references.bib]

execute:
  run_in_temp: true  # as a downloaded notebook runs: in an empty folder
  stderr_output: error
  timeout: 600

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath, substitution]

sphinx:
  local_extensions:  # puts the folder on the path
    links: book/_ext
  config:
    # In full, to leave out sphinx_thebe, whose script fails on every page.
    extensions:
      - jupyter_book
      - myst_nb
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_design
      - sphinx_external_toc
      - sphinx_togglebutton
      - sphinx_proof
      - sphinx-mathjax-offline
      - sphinxcontrib.bibtex
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx.ext.viewcode
      - matplotlib.sphinxext.plot_directive
      - kernel
      - links
      - notebook_download
    autodoc_member_order: bysource
    autodoc_typehints: none
    bibtex_default_style: plain
    bibtex_reference_style: author_year
    copybutton_exclude: .linenos, .gp, .go  # prompts and output
    default_role: py:obj
    html_context: {default_mode: auto}  # unset, the theme logs an error
    html_static_path: [book/_static]
    html_css_files: [tcbook.css]
    html_js_files: [scroll-cue.js]
    html_theme_options:
      navbar_persistent: []  # the sidebar has the search bar already
    myst_heading_anchors: 3
    napoleon_preprocess_types: true
    napoleon_use_ivar: true
    napoleon_use_rtype: false
    nb_eval_name_regex: ".*"
    nb_execution_mode: inline  # gives the prose its numbers, and keeps no cache that could go stale
    nb_execution_show_tb: true
    nb_merge_streams: true
    plot_formats: [[png, 110]]
    plot_html_show_formats: false
    plot_html_show_source_link: false
    plot_include_source: true
    plot_pre_code: |
      import numpy as np
      import tcbook
      truth = tcbook.simulate.Design((12, 10, 8), rank=2, sampling_rate=0.5).draw(rng=0)
      fit = tcbook.complete(truth.observations)
      tcbook.plot.use_style()

latex:
  use_jupyterbook_latex: false  # there is no PDF, and it forbids running two chapters at a time
