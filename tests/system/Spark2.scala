import scala.reflect.ClassTag

import org.apache.spark.ml
import org.apache.spark.mllib.linalg.distributed.{CoordinateMatrix, MatrixEntry}
import org.apache.spark.mllib.regression.LabeledPoint

import Formulas._

// Write OUT: what Spark 2 users have, by the formulas in Formulas.scala. tests/data/spark2 is a copy of this.
object Write {
  def main(arguments: Array[String]): Unit = {
    val out = arguments(0)
    val spark = Local.session("local[2]")
    val numbers = spark.sparkContext.parallelize(0 until 54, 2)
    def save[T: ClassTag](name: String)(row: Int => T): Unit = numbers.map(row).saveAsObjectFile(s"$out/$name")

    save("mixed")(mixed)
    save("array_double")(values)
    save("labeled_point")(i => LabeledPoint(i % 2, mixed(i)))
    save("long")(key)
    val cells = numbers.flatMap(i => (0 until Width).map(j => (i, j)))
    val byYear = cells.map { case (i, j) => MatrixEntry(j, i, if ((i + j) % 17 == 0 || i % 10 == 5) 0.0 else plain(i, j)) }
    new CoordinateMatrix(byYear).transpose().toIndexedRowMatrix().rows.sortBy(_.index).map(_.vector)
      .saveAsObjectFile(s"$out/pheno_transposed")

    def line(i: Int) = s"k${i % 3}\u0001${i % 2}" + stored(i).map(j => s" $j:${plain(i, j)}").mkString
    numbers.map(line).saveAsTextFile(s"$out/keyed_text")
    spark.createDataFrame(numbers.map(i => ml.feature.LabeledPoint(i % 2, mixed(i).asML)))
      .write.parquet(s"$out/parquet_vector_mixed")
    spark.stop()
  }
}

// Read VECTORS GRID: prints each row of the two tables that vecpipe wrote, as its key or "grid", and its numbers.
object Read {
  def main(arguments: Array[String]): Unit = {
    val spark = Local.session("local[2]")
    for (row <- spark.read.parquet(arguments(0)).collect()) {
      val numbers = row.getAs[Double]("label") +: row.getAs[ml.linalg.Vector]("features").toArray
      println(row.getAs[String]("key") + " " + numbers.mkString(" "))
    }
    for (row <- spark.read.parquet(arguments(1)).orderBy("index").collect()) println("grid " + row.mkString(" "))
    spark.stop()
  }
}
