# Builds the source distribution and each platform's wheel, and tests the wheels. It publishes
# nothing: they are the run's artifacts. pyproject.toml has cibuildwheel's settings.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v5
        with:
          name: source
          path: dist/*.tar.gz

  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      # Neither the runners nor the manylinux_2_28 image has a recent glslc.
      - name: Install glslc and Vulkan's headers
        uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-root-path: ${{ runner.temp }}/sdk
          environment-name: vulkan
          condarc: "channels: [conda-forge]"
          create-args: shaderc libvulkan-headers
          init-shell: none
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Build and test the wheel
        run: pipx run 'cibuildwheel~=4.4'
        shell: bash
        env:
          SDK: ${{ runner.temp }}/sdk/envs/vulkan${{ runner.os == 'Windows' && '/Library' || '' }}
      - uses: actions/upload-artifact@v5
        with:
          name: wheel-${{ matrix.os }}
          path: wheelhouse/*.whl
