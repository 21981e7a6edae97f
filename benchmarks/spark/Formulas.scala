import org.apache.spark.mllib.linalg.{Vector, Vectors}

// What the fixtures hold, for any version of Spark. tests/spark_fixtures.py has the same formulas.
object Formulas {
  val Width = 36
  val Specials = Array(-0.0, Double.PositiveInfinity, Double.NegativeInfinity, Double.MinPositiveValue, Double.MaxValue, -1000.0)

  def plain(i: Int, j: Int): Double = 100.0 * i + j + 0.25
  def value(i: Int, j: Int): Double =
    if (i % 7 == 1 && j == i % Width) Double.NaN else if (i == 2 && j < Specials.length) Specials(j) else plain(i, j)
  def values(i: Int): Array[Double] = Array.tabulate(Width)(value(i, _))
  def stored(i: Int): Array[Int] = Array.range(0, Width).filter(j => i == 4 || (i != 3 && (i + j) % (2 + i % 5) == 0))
  def dense(i: Int): Vector = Vectors.dense(values(i))
  def sparse(i: Int): Vector = Vectors.sparse(Width, stored(i), stored(i).map(value(i, _)))
  def mixed(i: Int): Vector = if (i % 3 == 0) sparse(i) else dense(i)
  def key(i: Int): Long = 5000000000L + 3 * i
}
