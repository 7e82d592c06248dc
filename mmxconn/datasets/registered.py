"""The dataset registry's location: importing it registers every dataset."""

from mmxconn import datasets

for _name in datasets.__all__:
    getattr(datasets, _name)
