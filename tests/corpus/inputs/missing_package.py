import tvm
import my_model_zoo

tvm.compile(my_model_zoo.load())
