Import:
  - configs/xconn/metafile.yml
  - configs/ccnet/metafile.yml
