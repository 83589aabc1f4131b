"""The parts that several compiled engines are made of.

- `context`: what a kernel knows of the metric and the queries.
- `measuring`: taking true distances, and offering them to a result set.
- `partition`: the binary partition under the trees and the quantised scan.
- `partitioned`: the base of those engines, which cuts a batch of queries into blocks.
"""
