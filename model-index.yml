Import:
  - configs/xconn/metafile.yml
