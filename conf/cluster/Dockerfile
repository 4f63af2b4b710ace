# Spark's official image with coldrec, Delta and GraphFrames. Build it in the project's root:
#   docker build -f conf/cluster/Dockerfile -t coldrec .
ARG SPARK_VERSION=4.1.1
FROM apache/spark:${SPARK_VERSION}-python3
ARG EXTRAS=embed

USER root
COPY pyproject.toml /src/
COPY conf/cluster /src/conf/cluster
COPY coldrec_spark /src/coldrec_spark
COPY jobs /src/jobs

# The image's own Python is 3.10, so uv brings a later one.
ENV UV_PYTHON_INSTALL_DIR=/opt/python
RUN python3 -m pip install --no-cache-dir uv \
 && uv venv --python 3.12 /opt/coldrec \
 && uv pip install --no-cache --python /opt/coldrec "/src/conf/cluster[${EXTRAS}]" \
 && rm -r /src
ENV PATH=/opt/coldrec/bin:$PATH

RUN XDG_CACHE_HOME=/tmp/cache python3 -c "from coldrec_spark.engine import stack; \
stack.use_cluster_s_pyspark(); stack.jars({})" \
 && cp /tmp/cache/coldrec/jars-*/*.jar "$SPARK_HOME/jars" \
 && rm -rf /tmp/cache /root/.ivy2*

USER spark
