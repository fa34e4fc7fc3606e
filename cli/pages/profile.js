// The page of `kiln profile --html`.
import {withData} from './data.js';

withData(data => document.querySelector('main').append(`${data.kernels.length} kernels`));
