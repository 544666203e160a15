"""HDFS, through WebHDFS and the `hdfs` package."""
