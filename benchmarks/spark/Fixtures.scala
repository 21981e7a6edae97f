import java.nio.file.{Files, Paths}
import scala.reflect.ClassTag

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.Path
import org.apache.hadoop.io.{BytesWritable, IntWritable, NullWritable, SequenceFile}
import org.apache.spark.ml
import org.apache.spark.mllib.linalg.{DenseVector, Vector, Vectors}
import org.apache.spark.mllib.linalg.distributed.{CoordinateMatrix, IndexedRow, MatrixEntry}
import org.apache.spark.mllib.regression.LabeledPoint
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.Row
import org.apache.spark.sql.types.{DoubleType, StructField, StructType}

// Fixtures OUT: writes the folders of tests/data/spark into OUT.
object Fixtures {
  import Formulas._

  def pair[A, B](first: A, second: B): (A, B) = (first, second) // generic, so its numbers are boxed

  def main(arguments: Array[String]): Unit = {
    val out = arguments(0)
    val spark = Local.session("local[2]")
    val context = spark.sparkContext
    val hadoop = context.hadoopConfiguration

    def numbers(sizes: Seq[Int]): RDD[Int] = {
      val offsets = sizes.scanLeft(0)(_ + _)
      context.parallelize(offsets.zip(offsets.tail), sizes.length).flatMap { case (start, stop) => start until stop }
    }
    val usual = Seq(23, 0, 20, 11)
    def save[T: ClassTag](name: String, sizes: Seq[Int] = usual)(row: Int => T): Unit =
      numbers(sizes).map(row).saveAsObjectFile(s"$out/$name")
    def compressed(kind: String, codec: String)(write: => Unit): Unit = {
      val prefix = "mapreduce.output.fileoutputformat.compress"
      hadoop.set(prefix, "true")
      hadoop.set(s"$prefix.type", kind.toUpperCase)
      hadoop.set(s"$prefix.codec", s"org.apache.hadoop.io.compress.${codec}Codec")
      write
      hadoop.set(prefix, "false")
    }

    save("dense")(dense)
    save("sparse")(sparse)
    save("mixed")(mixed)
    save("dense_typed")(i => new DenseVector(values(i)))
    save[AnyRef]("dense_java_api")(dense)
    save("dense_sync", Seq(505, 0, 5))(dense)
    save("all_empty", Seq(0, 0))(dense)
    save[ml.linalg.Vector]("ml_dense")(dense(_).asML)
    save[ml.linalg.Vector]("ml_mixed")(mixed(_).asML)
    save("array_double")(values)
    save("array_float")(i => Array.tabulate(Width)(plain(i, _).toFloat))
    save("labeled_point")(i => LabeledPoint(i % 2, mixed(i)))
    save("ml_labeled_point")(i => ml.feature.LabeledPoint(i % 2, mixed(i).asML))
    save("indexed_row")(i => IndexedRow(key(i), mixed(i)))
    save("tuple_long_vector")(i => (key(i), mixed(i)))
    numbers(usual).map(mixed).zipWithIndex.saveAsObjectFile(s"$out/tuple_vector_long")
    save("tuple_long_double")(i => (key(i), plain(i, 0)))
    save("tuple_long_double_generic")(i => pair(i.toLong, plain(i, 0)))
    save("tuple3")(i => (i, 75, plain(i, 0)))
    save("tuple_int_int")(i => (i, -i))
    save("tuple_long_long")(i => (key(i), -i.toLong))
    save("tuple_double_int")(i => (plain(i, 0), -i))
    save("tuple_int_double")(i => (i, plain(i, 0)))
    save("tuple5")(i => (i, key(i), plain(i, 0).toFloat, (plain(i, 1), -i), Tuple1(7L)))
    save("array_int", Seq(12))(i => Array.tabulate(3)(j => j - i))
    save("array_long", Seq(12))(i => Array.tabulate(3)(j => key(i) + j))
    save("keyed_years", Seq(3, 2))(i => (1980 + 3 * i % 5, Array.tabulate(54)(value(_, 3 * i % 5))))
    save("long")(key)
    save[AnyRef]("long_java_api")(i => Long.box(key(i)))
    save("double")(plain(_, 0))
    save("string")(i => s"row $i")
    save("wide", Seq(3, 0, 1))(i => Vectors.dense(Array.tabulate(5000)(plain(i, _))))
    save("null_element")(i => if (i == 30) null else dense(i))
    save("ragged")(i => Vectors.dense(Array.tabulate(if (i == 30) 35 else if (i == 31) 37 else Width)(plain(i, _))))

    val (vectors, indices) = (Array.tabulate(3)(dense), Array(0, 7, 35))
    save("backref_same_vector")(i => vectors(i % 3))
    save("backref_shared_indices")(i => Vectors.sparse(Width, indices, indices.map(plain(i, _))))

    hadoop.setInt("io.seqfile.compress.blocksize", 5000)
    for (kind <- Seq("record", "block"); codec <- Seq("Default", "Deflate", "Gzip", "BZip2", "Snappy", "Lz4"))
      compressed(kind, codec)(save(s"${kind}_${codec.toLowerCase}")(dense))
    for ((kind, codec) <- Seq("record" -> "Lz4", "block" -> "Snappy"))
      compressed(kind, codec) {
        save(s"${kind}_${codec.toLowerCase}_chunked", Seq(10, 0, 1)) { i =>
          Vectors.dense(Array.tabulate(5000)(j => plain(i, j % 4)))
        }
      }

    // A row for each year, transposed as the spring-index notebooks do it.
    val entries = for (j <- 0 until Width; i <- 0 until 54)
      yield MatrixEntry(j, i, if ((i + j) % 17 == 0 || i % 10 == 5) 0.0 else plain(i, j))
    new CoordinateMatrix(context.parallelize(entries, 3)).transpose().toIndexedRowMatrix().rows
      .sortBy(_.index).map(_.vector).saveAsObjectFile(s"$out/pheno_transposed")
    for (part <- 0 until 3)
      copyWithSyncInterval(f"$out/pheno_transposed/part-$part%05d", f"$out/pheno_sync2000/part-$part%05d", 2000)

    val other = writer(s"$out/not_object_file/metadata", classOf[IntWritable])
    for (i <- 1 to 3) other.append(new IntWritable(i), new BytesWritable(Array[Byte](1, 2, 3)))
    other.close()

    val years = StructType((1980 until 1980 + Width).map(year => StructField(year.toString, DoubleType)))
    spark.createDataFrame(numbers(usual).map(i => Row.fromSeq(values(i).toSeq)), years).write.parquet(s"$out/parquet_notebook")
    spark.createDataFrame(numbers(usual).map(i => ml.feature.LabeledPoint(i % 2, mixed(i).asML)))
      .write.parquet(s"$out/parquet_vector_mixed")
    val lines = (0 until 54).map(i => s"${i % 2}" + stored(i).map(j => s" ${j + 1}:${plain(i, j)}").mkString + "\n")
    Files.write(Paths.get(s"$out/parquet_libsvm.input.txt"), lines.mkString.getBytes)
    spark.read.format("libsvm").load(s"$out/parquet_libsvm.input.txt").write.parquet(s"$out/parquet_libsvm")
    spark.stop()
  }

  def writer(path: String, key: Class[_], options: SequenceFile.Writer.Option*): SequenceFile.Writer = {
    import SequenceFile.Writer.{file, keyClass, valueClass}
    val all = Seq(file(new Path(path)), keyClass(key), valueClass(classOf[BytesWritable])) ++ options
    SequenceFile.createWriter(new Configuration, all: _*)
  }

  def copyWithSyncInterval(from: String, to: String, bytes: Int): Unit = {
    val plain = SequenceFile.Writer.compression(SequenceFile.CompressionType.NONE)
    val reader = new SequenceFile.Reader(new Configuration, SequenceFile.Reader.file(new Path(from)))
    val copy = writer(to, classOf[NullWritable], plain, SequenceFile.Writer.syncInterval(bytes))
    val record = new BytesWritable
    while (reader.next(NullWritable.get, record)) copy.append(NullWritable.get, record)
    reader.close()
    copy.close()
  }
}
