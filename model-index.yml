Import:
  - configs/xconn/metafile.yml
  - configs/xconn/ablations/metafile.yml
  - configs/ccnet/metafile.yml
