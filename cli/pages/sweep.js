// The page of `kiln sweep --html`.
import {withData} from './data.js';

withData(data => document.querySelector('main').append(`${data.points.length} points`));
