# Every rule but local models and caption metrics. Snakemake and refeval come from the host.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - aiohttp=3.14.5
  - datasets=5.0.1
  - filelock=4.2.0
  - huggingface_hub=1.32.0
  - jinja2=3.1.6
  - matplotlib-base=3.11.2
  - msgspec=0.21.1
  - numpy=2.5.4
  - openpyxl=3.1.5
  - pillow=12.3.0
  - pyarrow=25.0.0
  - pycocotools=2.0.11
  - pyyaml=6.0.3
  - requests=2.34.2
  - tabulate=0.10.0
  - tenacity=9.2.1
  - tqdm=4.70.1
  - pip
  - pip:
      - opencv-python-headless==4.10.0.84  # paints ReasonSeg's truth as its authors' version does
